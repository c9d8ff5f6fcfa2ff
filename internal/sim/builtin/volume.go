package builtin

import corev1 "k8s.io/api/core/v1"

const (
	defaultFileMode     = 0o644
	defaultTokenSeconds = 3600
)

func defaultVolume(volume *corev1.Volume) {
	if volume.VolumeSource == (corev1.VolumeSource{}) {
		volume.EmptyDir = &corev1.EmptyDirVolumeSource{}
	}
	if source := volume.Secret; source != nil {
		setIfNil(&source.DefaultMode, defaultFileMode)
	}
	if source := volume.ConfigMap; source != nil {
		setIfNil(&source.DefaultMode, defaultFileMode)
	}
	if source := volume.DownwardAPI; source != nil {
		setIfNil(&source.DefaultMode, defaultFileMode)
		forEach(source.Items, defaultDownwardFile)
	}
	if source := volume.Projected; source != nil {
		setIfNil(&source.DefaultMode, defaultFileMode)
		forEach(source.Sources, defaultProjection)
	}
	if source := volume.Ephemeral; source != nil && source.VolumeClaimTemplate != nil {
		defaultClaimSpec(&source.VolumeClaimTemplate.Spec)
	}
	if source := volume.ISCSI; source != nil {
		defaultISCSI(&source.ISCSIInterface)
	}
	if source := volume.RBD; source != nil {
		defaultRBD(&source.RBDPool, &source.RadosUser, &source.Keyring)
	}
	if source := volume.ScaleIO; source != nil {
		defaultScaleIO(&source.StorageMode, &source.FSType)
	}
	defaultHostPath(volume.HostPath)
	defaultAzureDisk(volume.AzureDisk)
}

func defaultPersistentSource(volume *corev1.PersistentVolumeSource) {
	if source := volume.ISCSI; source != nil {
		defaultISCSI(&source.ISCSIInterface)
	}
	if source := volume.RBD; source != nil {
		defaultRBD(&source.RBDPool, &source.RadosUser, &source.Keyring)
	}
	if source := volume.ScaleIO; source != nil {
		defaultScaleIO(&source.StorageMode, &source.FSType)
	}
	defaultHostPath(volume.HostPath)
	defaultAzureDisk(volume.AzureDisk)
}

func defaultProjection(projection *corev1.VolumeProjection) {
	if projection.DownwardAPI != nil {
		forEach(projection.DownwardAPI.Items, defaultDownwardFile)
	}
	if token := projection.ServiceAccountToken; token != nil {
		setIfNil(&token.ExpirationSeconds, defaultTokenSeconds)
	}
}

func defaultDownwardFile(file *corev1.DownwardAPIVolumeFile) { defaultFieldSelector(file.FieldRef) }

func defaultISCSI(transport *string) { setIfZero(transport, "default") }

func defaultRBD(pool, user, keyring *string) {
	setIfZero(pool, "rbd")
	setIfZero(user, "admin")
	setIfZero(keyring, "/etc/ceph/keyring")
}

func defaultScaleIO(storageMode, fsType *string) {
	setIfZero(storageMode, "ThinProvisioned")
	setIfZero(fsType, "xfs")
}

func defaultHostPath(source *corev1.HostPathVolumeSource) {
	if source != nil {
		setIfNil(&source.Type, corev1.HostPathUnset)
	}
}

func defaultAzureDisk(source *corev1.AzureDiskVolumeSource) {
	if source != nil {
		setIfNil(&source.CachingMode, corev1.AzureDataDiskCachingReadWrite)
		setIfNil(&source.Kind, corev1.AzureSharedBlobDisk)
		setIfNil(&source.FSType, "ext4")
		setIfNil(&source.ReadOnly, false)
	}
}
