"""The function that looks every minute for what the events missed. It changes nothing in any cluster."""
