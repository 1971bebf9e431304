"""The question log, which keeps users' feedback and, if that is turned on, their questions and answers."""
