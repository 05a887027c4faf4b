# One workload is placed in its data's zone, one only near its data, and one not at all.
apiVersion: multicluster.x-k8s.io/v1alpha1
kind: ClusterProfile
metadata:
  name: fra
  namespace: berth-system
  labels: {berth.dev/provider: aws, topology.kubernetes.io/region: eu-central-1}
  annotations: {berth.dev/kubeconfig-secret: fra}
spec: {clusterManager: {name: berth}}
---
apiVersion: berth.dev/v1alpha1
kind: PlacementPolicyList
items:
  - {metadata: {name: zonal}, spec: {colocation: {level: Zone, mode: Required}}}
  - {metadata: {name: near}, spec: {colocation: {level: Region, mode: Preferred}, serviceAccountName: deployer}}
---
apiVersion: rds.aws.m.upbound.io/v1beta1
kind: InstanceList
items:
  - metadata: {name: here, namespace: team-a}
    spec: {forProvider: {region: eu-central-1, availabilityZone: eu-central-1a}}
  - metadata: {name: far, namespace: team-a}
    spec: {forProvider: {region: eu-west-1}}
---
apiVersion: berth.dev/v1alpha1
kind: FleetWorkloadList
items:
  - metadata: {name: beside, namespace: team-a}
    spec:
      policyName: zonal
      uses: [{name: db, resourceRef: {apiVersion: rds.aws.m.upbound.io/v1beta1, kind: Instance, name: here}}]
  - metadata: {name: nearby, namespace: team-a}
    spec:
      policyName: near
      uses: [{name: db, resourceRef: {apiVersion: rds.aws.m.upbound.io/v1beta1, kind: Instance, name: far}}]
  - metadata: {name: waiting, namespace: team-a}
    spec:
      policyName: zonal
      uses: [{name: db, resourceRef: {apiVersion: rds.aws.m.upbound.io/v1beta1, kind: Instance, name: far}}]
