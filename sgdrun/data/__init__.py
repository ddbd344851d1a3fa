"""From files and arrays to the examples that training sees, and the recipe that makes more of them."""
