"""Loads flow files, and knows each flow as a test."""
