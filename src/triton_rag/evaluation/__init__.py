"""Measures the product on datasets of questions with known answers."""
