# The octile command.
