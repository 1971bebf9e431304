"""Works out how much of each GPU's memory a pipeline will take, before anything loads."""
