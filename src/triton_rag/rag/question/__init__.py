"""Works out what a question asks for, and what to search for."""
