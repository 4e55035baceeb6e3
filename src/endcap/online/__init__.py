"""What is learned from served lists: experiments, the live hit rate, and when to retrain."""
