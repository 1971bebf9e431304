"""Words, sentences and languages of plain text."""
