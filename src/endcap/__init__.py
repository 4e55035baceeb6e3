"""Endcap: a self-hosted recommender for shops and publishers."""
