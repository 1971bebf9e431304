apiVersion: v2
name: triton-rag
description: Answer questions from your documents, on replicas of one NVIDIA Triton server
type: application
version: 0.3.0
appVersion: 0.3.0
