"""Where the time goes between a sender's transaction and a listener's receipt."""
