"""Translating files and pages: their text changes, and their structure stays."""
