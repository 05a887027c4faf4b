# Where each kind keeps its location. A LocationTable's `fields` have the same form, and come first.

# Crossplane's AWS providers
- groups: &rds [rds.aws.upbound.io, rds.aws.m.upbound.io]
  kinds: [Instance]
  provider: aws
  under: &crossplane [status.atProvider, spec.forProvider, spec.initProvider]
  region: [region]
  zone: [availabilityZone]
  multiZone: [multiAz]
- groups: [s3.aws.upbound.io, s3.aws.m.upbound.io, s3.aws.crossplane.io]
  kinds: [Bucket]
  provider: aws
  under: *crossplane
  region: [bucketRegion, region, locationConstraint]
- groups: [dynamodb.aws.upbound.io, dynamodb.aws.m.upbound.io]
  kinds: [Table]
  provider: aws
  under: *crossplane
  region: [region]
  alsoIn: [replica.regionName]
- groups: &ec2 [ec2.aws.upbound.io, ec2.aws.m.upbound.io]
  kinds: [EBSVolume]
  provider: aws
  under: *crossplane
  region: [region]
  zone: [availabilityZone]
- {groups: *rds, kinds: [Cluster], provider: aws, under: *crossplane, region: [region]}
- {groups: *ec2, supporting: true}
- groups: ["iam.aws.*", "route53.aws.*", "cloudfront.aws.*", "iam.services.k8s.aws", "iam.cnrm.cloud.google.com"]
  global: true
- {groups: ["acm.aws.*", "kms.aws.*", "cloudwatch.aws.*", "cloudwatchlogs.aws.*", "backup.aws.*"], supporting: true}
- {groups: ["*.aws.upbound.io", "*.aws.m.upbound.io", "*.aws.crossplane.io"], provider: aws, under: *crossplane, region: [region]}

# Crossplane's GCP providers
- groups: &sql [sql.gcp.upbound.io, sql.gcp.m.upbound.io]
  kinds: [DatabaseInstance]
  provider: gcp
  under: *crossplane
  region: [region]
  zone: [settings.locationPreference.zone]
  multiZone: [settings.availabilityType]
- {groups: *sql, kinds: [Database, User], under: *crossplane, parents: [{kind: DatabaseInstance, path: instanceRef.name}]}
- groups: [storage.gcp.upbound.io, storage.gcp.m.upbound.io]
  kinds: [Bucket]
  provider: gcp
  under: *crossplane
  region: [customPlacementConfig.dataLocations, location]
- groups: [redis.gcp.upbound.io, redis.gcp.m.upbound.io]
  kinds: [Instance]
  provider: gcp
  under: *crossplane
  region: [region]
  zone: [currentLocationId, locationId]
  multiZone: [tier]
- {groups: [spanner.gcp.upbound.io, spanner.gcp.m.upbound.io], kinds: [Instance], provider: gcp, under: *crossplane, region: [config]}
- {groups: ["cloudplatform.gcp.*", "compute.gcp.*", "dns.gcp.*", "kms.gcp.*", "servicenetworking.gcp.*"], supporting: true}
- {groups: ["*.gcp.upbound.io", "*.gcp.m.upbound.io"], provider: gcp, under: *crossplane, region: [region, location]}

# Crossplane's Azure providers
- groups: ["dbforpostgresql.azure.*upbound.io", "dbformysql.azure.*upbound.io"]
  kinds: [FlexibleServer]
  provider: azure
  under: *crossplane
  region: [location]
  zone: [zone]
  multiZone: [highAvailability.mode, highAvailability.standbyAvailabilityZone]
- {groups: ["sql.azure.*upbound.io"], kinds: [MSSQLDatabase], under: *crossplane, parents: [{kind: MSSQLServer, path: serverIdRef.name}]}
- {groups: ["storage.azure.*upbound.io"], kinds: [Account], provider: azure, under: *crossplane, region: [primaryLocation, location]}
- groups: ["storage.azure.*upbound.io"]
  kinds: [Container]
  under: *crossplane
  parents: [{kind: Account, path: storageAccountIdRef.name}, {kind: Account, path: storageAccountNameRef.name}]
- {groups: ["cosmosdb.azure.*upbound.io"], kinds: [Account], provider: azure, under: *crossplane, region: [geoLocation.location, location]}
- groups: [azure.upbound.io, azure.m.upbound.io, "network.azure.*", "authorization.azure.*", "managedidentity.azure.*", resources.azure.com]
  supporting: true
- {groups: ["*.azure.upbound.io", "*.azure.m.upbound.io"], provider: azure, under: *crossplane, region: [location]}

# Crossplane providers that make nothing in a cloud
- {groups: ["kubernetes.*crossplane.io", "helm.*crossplane.io", "*.sql.*crossplane.io"], supporting: true}

# AWS Controllers for Kubernetes. Failing these, the namespace's default region counts.
- groups: [rds.services.k8s.aws]
  kinds: [DBInstance]
  provider: aws
  region: &ack [status.ackResourceMetadata.region, 'metadata.annotations.services\.k8s\.aws/region']
  zone: [spec.availabilityZone]
  multiZone: [spec.multiAZ, status.secondaryAvailabilityZone]
- {groups: ["*.services.k8s.aws"], provider: aws, region: *ack}

# Config Connector
- groups: [sql.cnrm.cloud.google.com]
  kinds: [SQLInstance]
  provider: gcp
  region: [spec.region]
  zone: [spec.settings.locationPreference.zone]
  multiZone: [spec.settings.availabilityType]
- {groups: [sql.cnrm.cloud.google.com], kinds: [SQLDatabase, SQLUser], parents: [{kind: SQLInstance, path: spec.instanceRef.name}]}
- {groups: ["*.cnrm.cloud.google.com"], provider: gcp, region: [spec.customPlacementConfig.dataLocations, spec.region, spec.location]}

# Azure Service Operator
- groups: &flexible [dbforpostgresql.azure.com, dbformysql.azure.com]
  kinds: [FlexibleServer]
  provider: azure
  region: [status.location, spec.location]
  zone: [status.availabilityZone, spec.availabilityZone]
  multiZone: [spec.highAvailability.mode]
- {groups: *flexible, kinds: [FlexibleServersDatabase], parents: [{kind: FlexibleServer, path: spec.owner.name}]}
- {groups: [storage.azure.com], kinds: [StorageAccountsBlobService], parents: [{kind: StorageAccount, path: spec.owner.name}]}
- groups: [storage.azure.com]
  kinds: [StorageAccountsBlobServicesContainer]
  parents: [{kind: StorageAccountsBlobService, path: spec.owner.name}]
- {groups: ["*.azure.com"], provider: azure, region: [status.location, spec.location]}
