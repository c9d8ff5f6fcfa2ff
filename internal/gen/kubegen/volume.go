package kubegen

import corev1 "k8s.io/api/core/v1"

// Volume generates a volume. Volumes with different indexes have different names, so they can share a Pod.
func (g Gen) Volume(index int) corev1.Volume {
	volume := corev1.Volume{Name: numbered("volume", index)}
	if g.oneInFour() {
		volume.VolumeSource = g.vendorSource()
	} else {
		volume.VolumeSource = g.commonSource()
	}
	if g.setsGatedField() {
		volume.Image = &corev1.ImageVolumeSource{Reference: g.Image()}
	}
	return volume
}

func (g Gen) commonSource() (s corev1.VolumeSource) {
	g.runOneOf(
		func() {
			s.EmptyDir = &corev1.EmptyDirVolumeSource{Medium: oneOfOrZero(g, corev1.StorageMediumMemory), SizeLimit: optional(g, g.Quantity)}
		},
		nothing,
		func() {
			s.ConfigMap = &corev1.ConfigMapVolumeSource{LocalObjectReference: g.localReference(), Items: g.keyPaths("key"), DefaultMode: g.fileMode(), Optional: g.optionalBool()}
		},
		func() {
			s.Secret = &corev1.SecretVolumeSource{SecretName: g.word(), Items: g.keyPaths("key"), DefaultMode: g.fileMode(), Optional: g.optionalBool()}
		},
		func() {
			s.DownwardAPI = &corev1.DownwardAPIVolumeSource{Items: g.downwardFiles("field"), DefaultMode: g.fileMode()}
		},
		func() {
			s.Projected = &corev1.ProjectedVolumeSource{Sources: list(g, 1, 3, g.projection), DefaultMode: g.fileMode()}
		},
		func() {
			s.PersistentVolumeClaim = &corev1.PersistentVolumeClaimVolumeSource{ClaimName: g.word(), ReadOnly: g.oneInTwo()}
		},
		func() {
			template := &corev1.PersistentVolumeClaimTemplate{ObjectMeta: g.templateMeta(), Spec: g.PersistentVolumeClaimSpec()}
			s.Ephemeral = &corev1.EphemeralVolumeSource{VolumeClaimTemplate: template}
		},
		func() { s.HostPath = g.hostPath() },
		func() {
			s.CSI = &corev1.CSIVolumeSource{Driver: driver, ReadOnly: g.optionalBool(), FSType: oneOfOrNil(g, "ext4"), VolumeAttributes: g.Annotations()}
		},
	)
	return s
}

const (
	driver      = "driver.example.com"
	iscsiTarget = "iqn.2001-04.com.example:storage"
)

func (g Gen) vendorSource() (s corev1.VolumeSource) {
	fsType := oneOfOrZero(g, "ext4")
	g.runOneOf(
		func() {
			s.NFS = &corev1.NFSVolumeSource{Server: "nfs.example.com", Path: "/exports", ReadOnly: g.oneInTwo()}
		},
		func() {
			s.ISCSI = &corev1.ISCSIVolumeSource{TargetPortal: address(0), IQN: iscsiTarget, ISCSIInterface: oneOfOrZero(g, "tcp"), FSType: fsType}
		},
		func() {
			s.RBD = &corev1.RBDVolumeSource{CephMonitors: []string{address(0)}, RBDImage: "disk", RBDPool: oneOfOrZero(g, "pool"), RadosUser: oneOfOrZero(g, "app"), Keyring: oneOfOrZero(g, "/keys")}
		},
		func() {
			s.ScaleIO = &corev1.ScaleIOVolumeSource{Gateway: "gateway", System: "system", VolumeName: "disk", SecretRef: new(g.localReference()), StorageMode: oneOfOrZero(g, "ThickProvisioned"), FSType: fsType}
		},
		func() { s.AzureDisk = g.azureDisk() },
		func() { s.AzureFile = &corev1.AzureFileVolumeSource{SecretName: g.word(), ShareName: "share"} },
		func() {
			s.AWSElasticBlockStore = &corev1.AWSElasticBlockStoreVolumeSource{VolumeID: "vol-1", FSType: fsType}
		},
		func() {
			s.GCEPersistentDisk = &corev1.GCEPersistentDiskVolumeSource{PDName: "disk", FSType: fsType, ReadOnly: true}
		},
		func() { s.CephFS = &corev1.CephFSVolumeSource{Monitors: []string{address(0)}} },
		func() { s.Cinder = &corev1.CinderVolumeSource{VolumeID: "disk", FSType: fsType} },
		func() { s.FC = &corev1.FCVolumeSource{WWIDs: []string{"3600"}, FSType: fsType} },
		func() { s.FlexVolume = &corev1.FlexVolumeSource{Driver: "example.com/flex", Options: g.Annotations()} },
		func() { s.Flocker = &corev1.FlockerVolumeSource{DatasetName: "data"} },
		func() { s.GitRepo = &corev1.GitRepoVolumeSource{Repository: "https://example.com/app.git"} },
		func() { s.Glusterfs = &corev1.GlusterfsVolumeSource{EndpointsName: "gluster", Path: "data"} },
		func() {
			s.PhotonPersistentDisk = &corev1.PhotonPersistentDiskVolumeSource{PdID: "disk", FSType: fsType}
		},
		func() { s.PortworxVolume = &corev1.PortworxVolumeSource{VolumeID: "disk", FSType: fsType} },
		func() { s.Quobyte = &corev1.QuobyteVolumeSource{Registry: "registry.example.com:7861", Volume: "data"} },
		func() { s.StorageOS = &corev1.StorageOSVolumeSource{VolumeName: "disk", FSType: fsType} },
		func() {
			s.VsphereVolume = &corev1.VsphereVirtualDiskVolumeSource{VolumePath: "disk.vmdk", FSType: fsType}
		},
	)
	return s
}

func (g Gen) persistentSource() (s corev1.PersistentVolumeSource) {
	fsType := oneOfOrZero(g, "ext4")
	g.runOneOf(
		func() { s.HostPath = g.hostPath() },
		func() { s.CSI = g.csiSource() },
		func() { s.NFS = &corev1.NFSVolumeSource{Server: "nfs.example.com", Path: "/exports"} },
		func() { s.Local = &corev1.LocalVolumeSource{Path: "/mnt/disk", FSType: oneOfOrNil(g, "ext4")} },
		func() {
			s.ISCSI = &corev1.ISCSIPersistentVolumeSource{TargetPortal: address(0), IQN: iscsiTarget, ISCSIInterface: oneOfOrZero(g, "tcp"), FSType: fsType}
		},
		func() {
			s.RBD = &corev1.RBDPersistentVolumeSource{CephMonitors: []string{address(0)}, RBDImage: "disk", RBDPool: oneOfOrZero(g, "pool"), RadosUser: oneOfOrZero(g, "app")}
		},
		func() {
			s.ScaleIO = &corev1.ScaleIOPersistentVolumeSource{Gateway: "gateway", System: "system", VolumeName: "disk", SecretRef: &corev1.SecretReference{Name: g.word()}, FSType: fsType}
		},
		func() { s.AzureDisk = g.azureDisk() },
	)
	return s
}

func (g Gen) csiSource() *corev1.CSIPersistentVolumeSource {
	return &corev1.CSIPersistentVolumeSource{Driver: driver, VolumeHandle: g.word(), ReadOnly: g.oneInTwo(), VolumeAttributes: g.Annotations()}
}

func (g Gen) hostPath() *corev1.HostPathVolumeSource {
	return &corev1.HostPathVolumeSource{Path: "/var/log", Type: oneOfOrNil(g, corev1.HostPathDirectory, corev1.HostPathDirectoryOrCreate)}
}

func (g Gen) azureDisk() *corev1.AzureDiskVolumeSource {
	return &corev1.AzureDiskVolumeSource{
		DiskName:    "disk",
		DataDiskURI: "https://example.com/disk.vhd",
		CachingMode: oneOfOrNil(g, corev1.AzureDataDiskCachingNone),
		Kind:        oneOfOrNil(g, corev1.AzureDedicatedBlobDisk),
		FSType:      oneOfOrNil(g, "xfs"),
		ReadOnly:    g.optionalBool(),
	}
}

func (g Gen) fileMode() *int32 { return oneOfOrNil[int32](g, 0o400, 0o644, 0) }

func (g Gen) keyPaths(prefix string) []corev1.KeyToPath {
	return list(g, 0, 2, func(i int) corev1.KeyToPath {
		return corev1.KeyToPath{Key: g.word(), Path: numbered(prefix, i), Mode: g.fileMode()}
	})
}

func (g Gen) downwardFiles(prefix string) []corev1.DownwardAPIVolumeFile {
	return list(g, 0, 2, func(i int) corev1.DownwardAPIVolumeFile {
		file := corev1.DownwardAPIVolumeFile{Path: numbered(prefix, i), Mode: g.fileMode()}
		if g.oneInTwo() {
			file.ResourceFieldRef = g.resourceSelector(numbered("main", 0))
		} else {
			file.FieldRef = g.fieldSelector("metadata.name", "metadata.labels", "metadata.annotations")
		}
		return file
	})
}

func (g Gen) projection(index int) (p corev1.VolumeProjection) {
	path := numbered("source", index)
	g.runOneOf(
		func() {
			p.ConfigMap = &corev1.ConfigMapProjection{LocalObjectReference: g.localReference(), Items: g.keyPaths(path), Optional: g.optionalBool()}
		},
		func() {
			p.Secret = &corev1.SecretProjection{LocalObjectReference: g.localReference(), Items: g.keyPaths(path), Optional: g.optionalBool()}
		},
		func() { p.DownwardAPI = &corev1.DownwardAPIProjection{Items: g.downwardFiles(path)} },
		func() {
			p.ServiceAccountToken = &corev1.ServiceAccountTokenProjection{Path: path, Audience: oneOfOrZero(g, "vault"), ExpirationSeconds: oneOfOrNil[int64](g, 7200)}
		},
	)
	if g.setsGatedField() {
		p.ClusterTrustBundle = &corev1.ClusterTrustBundleProjection{Name: new("roots"), Path: "roots.pem"}
		p.PodCertificate = &corev1.PodCertificateProjection{SignerName: "example.com/signer", KeyType: "ED25519", KeyPath: "key.pem"}
	}
	return p
}
