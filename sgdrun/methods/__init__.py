"""How to minimise: samplers, schedules, optimizers, their automatic step sizes, and plugins."""
