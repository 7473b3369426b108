apiVersion: v2
name: towpath
description: A partitioned, Raft-replicated log broker that speaks gRPC and Kafka's protocol
type: application
version: 0.1.0
appVersion: 0.1.0
# For the admission policy. Ordinals that start at 1 and the label with a pod's index are older.
kubeVersion: '>=1.30.0-0'
