"""What a finished search says about its winner."""
