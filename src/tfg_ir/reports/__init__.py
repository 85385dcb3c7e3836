"""Facts about a model, as data for the library's users and the commands to show."""
