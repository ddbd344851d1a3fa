"""The two engines that make the updates, and the choice between them."""
