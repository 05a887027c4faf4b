apiVersion: v2
name: berth
description: Berth's scheduler, guard, autoscaler, shared limits and multi-cluster placement
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"  # for matchConditions and the preStop sleep
