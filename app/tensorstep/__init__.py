"""Tensorstep: a debugger for neural networks.

This module is also loaded inside users' interpreters, so it imports nothing.
"""

__version__ = "0.1.0"
