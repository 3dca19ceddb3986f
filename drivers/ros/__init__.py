"""Depth cameras in ROS bags: `bag` opens the file, `cameras` chooses topics, and `images` decodes them."""
