"""Regression scenarios, and checks of plug-ins."""
