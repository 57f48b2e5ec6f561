"""Reads the SAM template, so that what is deployed is what is tested."""
