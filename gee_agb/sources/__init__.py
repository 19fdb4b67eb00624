"""Where pixels come from. Each source makes a Stack."""
