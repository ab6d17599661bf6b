"""Reading photographs and masks, framing, and changed copies of frames."""
