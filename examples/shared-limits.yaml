# Two containers have limits. The third has none, and shares their sum: 2 CPUs and 512M.
apiVersion: apps/v1
kind: Deployment
metadata: {name: shop}
spec:
  selector: {matchLabels: {app: shop}}
  template:
    metadata:
      labels: {app: shop}
      annotations: {berth.dev/share-burstable-limits: "true"}
    spec:
      containers:
        - {name: web, image: "nginx:1.29", resources: {limits: {cpu: "1", memory: 256M}}}
        - {name: cache, image: "redis:8", resources: {limits: {cpu: "1", memory: 256M}}}
        - {name: debug, image: "busybox:1.37", command: [sleep, infinity]}
