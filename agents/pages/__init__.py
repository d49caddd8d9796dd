"""The HTML pages of studies and of grading: their templates, and the code that fills them in."""
