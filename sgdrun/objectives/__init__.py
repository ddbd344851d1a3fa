"""What is minimised and measured: losses, the penalty and metrics."""
