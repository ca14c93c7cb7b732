"""The template language: one file's text and some values in, text out."""
