"""Native programs, worked through their accessibility trees."""
