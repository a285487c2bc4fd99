"""Time zones by the names that exports give them."""

from functools import cache
from zoneinfo import available_timezones

# Square writes the names that Ruby on Rails has for zones. Most are a city's, and these are the others.
REGIONS = {
    "Eastern Time (US & Canada)": "America/New_York",
    "Central Time (US & Canada)": "America/Chicago",
    "Mountain Time (US & Canada)": "America/Denver",
    "Pacific Time (US & Canada)": "America/Los_Angeles",
    "Atlantic Time (Canada)": "America/Halifax",
    "Indiana (East)": "America/Indiana/Indianapolis",
    "Alaska": "America/Juneau",
    "Arizona": "America/Phoenix",
    "Edinburgh": "Europe/London",
    "Osaka": "Asia/Tokyo",
    "Sapporo": "Asia/Tokyo",
}


@cache
def zone_named(name: str) -> str | None:
    """The IANA name of a zone that is given by that, by its city or by its region."""
    city = "/" + name.replace(" ", "_")
    zones = (zone for zone in sorted(available_timezones()) if zone == name or zone.endswith(city))
    return REGIONS.get(name) or next(zones, None)
