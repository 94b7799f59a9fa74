"""Taking decisions to the threads that wait for them."""
