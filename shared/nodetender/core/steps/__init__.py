"""One step for each kind of object. Each compares its object with the intent and gives the difference."""
