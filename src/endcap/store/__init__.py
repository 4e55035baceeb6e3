"""Where state lives: the lake, model versions, promotions and Redis."""
