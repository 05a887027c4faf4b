# The platform team's side: two clusters, two Regions and a policy.
apiVersion: multicluster.x-k8s.io/v1alpha1
kind: ClusterProfile
metadata:
  name: fra-1
  namespace: berth-system
  labels: {berth.dev/provider: aws, topology.kubernetes.io/region: eu-central-1}
  annotations: {berth.dev/kubeconfig-secret: fra-1-kubeconfig}
spec: {clusterManager: {name: berth}}
---
apiVersion: multicluster.x-k8s.io/v1alpha1
kind: ClusterProfile
metadata:
  name: iad-1
  namespace: berth-system
  labels: {berth.dev/provider: aws, topology.kubernetes.io/region: us-east-1}
  annotations: {berth.dev/kubeconfig-secret: iad-1-kubeconfig}
spec: {clusterManager: {name: berth}}
---
apiVersion: berth.dev/v1alpha1
kind: Region
metadata: {name: america}
spec:
  locations: [{provider: aws, region: us-east-1}]
  values: {currency: USD}
---
apiVersion: berth.dev/v1alpha1
kind: Region
metadata: {name: europe}
spec:
  locations: [{provider: aws, region: eu-central-1}, {provider: azure, region: westeurope}]
  values: {currency: EUR}
---
apiVersion: berth.dev/v1alpha1
kind: PlacementPolicy
metadata: {name: standard}
spec:
  regions: [{name: america}, {name: europe}]
  colocation: {level: Region, mode: Required}
  serviceAccountName: deployer
