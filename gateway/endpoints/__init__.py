"""What each route does with an admitted request."""
