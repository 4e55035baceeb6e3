apiVersion: v2
name: endcap
description: A self-hosted recommender for shops and publishers
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
