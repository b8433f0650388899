"""What sends a live server's notifications: triggers, rules, functions and statements."""
