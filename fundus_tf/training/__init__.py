"""Recipes, the trainer and run folders."""
