"""What each app has used."""
