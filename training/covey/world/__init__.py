"""What missions share: sites, routes, the vehicle's response and its battery, in metres and seconds."""
