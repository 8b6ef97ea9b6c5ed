"""A tree for people: text, figures, gains, explanations and the HTML page."""
