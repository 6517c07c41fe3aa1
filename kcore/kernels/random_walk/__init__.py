"""The geometric random-walk kernel between labelled graphs."""
