"""The text form: lexer, parser and printer."""
