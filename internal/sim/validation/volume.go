package validation

import (
	"path"

	corev1 "k8s.io/api/core/v1"
)

// checkVolumes validates a Pod's volumes, and returns those that are valid.
func checkVolumes(p fieldValidator, volumes []corev1.Volume) (valid []corev1.Volume) {
	for i := range volumes {
		at, volume, errsBefore := p.index(i), &volumes[i], len(*p.errs)
		checkVolumeSource(at, &volume.VolumeSource, volume.Name)
		at.child("name").requiredFormat(volume.Name, dnsLabel)
		if findVolume(valid, volume.Name) != nil {
			at.child("name").duplicate(volume.Name)
		}
		if len(*p.errs) == errsBefore {
			valid = append(valid, *volume)
		}
	}
	return valid
}

const oneVolumeTypeMessage = "may not specify more than 1 volume type"

// chooseSource returns the name of a volume's source, such as "configMap". If several sources are set, it returns the first
// in the order below, and adds a Forbidden error for each of the others.
func chooseSource(p fieldValidator, s *corev1.VolumeSource) string {
	return p.firstSetField(oneVolumeTypeMessage,
		optionalField{"emptyDir", s.EmptyDir != nil}, optionalField{"hostPath", s.HostPath != nil}, optionalField{"gitRepo", s.GitRepo != nil},
		optionalField{"gcePersistentDisk", s.GCEPersistentDisk != nil}, optionalField{"awsElasticBlockStore", s.AWSElasticBlockStore != nil},
		optionalField{"secret", s.Secret != nil}, optionalField{"nfs", s.NFS != nil}, optionalField{"iscsi", s.ISCSI != nil},
		optionalField{"glusterfs", s.Glusterfs != nil}, optionalField{"flocker", s.Flocker != nil},
		optionalField{"persistentVolumeClaim", s.PersistentVolumeClaim != nil}, optionalField{"rbd", s.RBD != nil}, optionalField{"cinder", s.Cinder != nil},
		optionalField{"cephFS", s.CephFS != nil}, optionalField{"quobyte", s.Quobyte != nil}, optionalField{"downwarAPI", s.DownwardAPI != nil}, // "downwarAPI" is kube-apiserver's own typo
		optionalField{"fc", s.FC != nil}, optionalField{"flexVolume", s.FlexVolume != nil}, optionalField{"configMap", s.ConfigMap != nil},
		optionalField{"azureFile", s.AzureFile != nil}, optionalField{"vsphereVolume", s.VsphereVolume != nil},
		optionalField{"photonPersistentDisk", s.PhotonPersistentDisk != nil}, optionalField{"portworxVolume", s.PortworxVolume != nil},
		optionalField{"azureDisk", s.AzureDisk != nil}, optionalField{"storageos", s.StorageOS != nil}, optionalField{"projected", s.Projected != nil},
		optionalField{"scaleIO", s.ScaleIO != nil}, optionalField{"csi", s.CSI != nil}, optionalField{"ephemeral", s.Ephemeral != nil})
}

// checkVolumeSource validates a volume's source. There always is one, because a volume without a source defaults to emptyDir.
func checkVolumeSource(p fieldValidator, source *corev1.VolumeSource, name string) {
	chosen := chooseSource(p, source)
	at := p.child(chosen)
	switch chosen {
	case "emptyDir":
		if limit := source.EmptyDir.SizeLimit; limit != nil && limit.Sign() < 0 {
			at.child("sizeLimit").forbidden("SizeLimit field must be a valid resource quantity")
		}
	case "secret":
		at.child("secretName").requireValue(source.Secret.SecretName)
		at.child("defaultMode").fileMode(source.Secret.DefaultMode)
		checkKeyToPaths(at.child("items"), source.Secret.Items)
	case "persistentVolumeClaim":
		at.child("claimName").requireValue(source.PersistentVolumeClaim.ClaimName)
	case "downwarAPI":
		p.child("downwardAPI", "defaultMode").fileMode(source.DownwardAPI.DefaultMode)
		checkDownwardFiles(p.child("downwardAPI"), source.DownwardAPI.Items)
	case "configMap":
		at.child("name").requireValue(source.ConfigMap.Name)
		at.child("defaultMode").fileMode(source.ConfigMap.DefaultMode)
		checkKeyToPaths(at.child("items"), source.ConfigMap.Items)
	case "projected":
		checkProjected(at, source.Projected)
	case "csi":
		at.child("driver").driverName(source.CSI.Driver)
		if secret := source.CSI.NodePublishSecretRef; secret != nil {
			at.child("nodePublishSecretRef", "name").requireValue(secret.Name)
			// kube-apiserver reports this error under csi.name, and not csi.nodePublishSecretRef.name.
			at.child("name").optionalFormat(secret.Name, dnsSubdomain)
		}
	case "ephemeral":
		checkEphemeralVolume(at.child("volumeClaimTemplate"), source.Ephemeral.VolumeClaimTemplate)
	default:
		checkStorageSource(p, chosen, source)
	}
	if source.ISCSI != nil {
		checkInitiatorLength(p.child("name"), name, source.ISCSI.InitiatorName, source.ISCSI.TargetPortal)
	}
}

func (p fieldValidator) fileMode(mode *int32) {
	if mode != nil && (*mode < 0 || *mode > 0o777) {
		p.invalid(*mode, "must be a number between 0 and 0777 (octal), both inclusive")
	}
}

func checkHostPath(p fieldValidator, source *corev1.HostPathVolumeSource) {
	if !p.child("path").requireValue(source.Path) {
		return
	}
	p.child("path").checkFormat(source.Path, noBacksteps)
	nilOrOneOf(p.child("type"), source.Type, corev1.HostPathUnset, corev1.HostPathBlockDev, corev1.HostPathCharDev,
		corev1.HostPathDirectory, corev1.HostPathDirectoryOrCreate, corev1.HostPathFile, corev1.HostPathFileOrCreate, corev1.HostPathSocket)
}

func checkNFS(p fieldValidator, source *corev1.NFSVolumeSource) {
	p.child("server").requireValue(source.Server)
	p.child("path").requireValue(source.Path)
	if !path.IsAbs(source.Path) {
		p.child("path").invalid(source.Path, "must be an absolute path")
	}
}

func checkKeyToPaths(p fieldValidator, items []corev1.KeyToPath) {
	for i, item := range items {
		at := p.index(i)
		at.child("key").requireValue(item.Key)
		at.child("path").requiredFormat(item.Path, projectedPath)
		at.child("mode").fileMode(item.Mode)
	}
}

// checkDownwardFiles validates the items of a downward API volume. Like kube-apiserver, it leaves the item's index out of
// the errors' field paths.
func checkDownwardFiles(p fieldValidator, items []corev1.DownwardAPIVolumeFile) {
	for _, item := range items {
		p.child("path").requiredFormat(item.Path, projectedPath)
		p.child("mode").fileMode(item.Mode)
		switch {
		case item.FieldRef != nil:
			checkFieldRef(p.child("fieldRef"), item.FieldRef, fileFields)
			if item.ResourceFieldRef != nil {
				p.invalid("resource", "fieldRef and resourceFieldRef can not be specified simultaneously")
			}
		case item.ResourceFieldRef == nil:
			p.required("one of fieldRef and resourceFieldRef is required")
		case p.child("resourceFieldRef", "containerName").requireValue(item.ResourceFieldRef.ContainerName):
			checkResourceFieldRef(p.child("resourceFieldRef"), item.ResourceFieldRef)
		}
	}
}

func checkProjected(p fieldValidator, volume *corev1.ProjectedVolumeSource) {
	p.child("defaultMode").fileMode(volume.DefaultMode)
	var paths seenValues[string]
	checkPathUnique := func(path string) {
		if path != "" && paths.seenBefore(path) {
			p.invalid(path, "conflicting duplicate paths")
		}
	}
	checkKeys := func(at fieldValidator, name string, items []corev1.KeyToPath) {
		at.child("name").requireValue(name)
		checkKeyToPaths(at.child("items"), items)
		for _, item := range items {
			checkPathUnique(item.Path)
		}
	}
	for i, source := range volume.Sources {
		at := p.child("sources").index(i)
		if source.Secret != nil {
			checkKeys(at.child("secret"), source.Secret.Name, source.Secret.Items)
		}
		if source.ConfigMap != nil {
			checkKeys(at.child("configMap"), source.ConfigMap.Name, source.ConfigMap.Items)
		}
		if source.DownwardAPI != nil {
			checkDownwardFiles(at.child("downwardAPI"), source.DownwardAPI.Items)
			for _, item := range source.DownwardAPI.Items {
				checkPathUnique(item.Path)
			}
		}
		if token := source.ServiceAccountToken; token != nil {
			p.child("path").requiredFormat(token.Path, projectedPath)
			at.child("serviceAccountToken", "expirationSeconds").tokenLifetime(token.ExpirationSeconds)
		}
		if countSet(source.Secret != nil, source.ConfigMap != nil, source.DownwardAPI != nil, source.ServiceAccountToken != nil) > 1 {
			at.forbidden("may not specify more than 1 volume type per source")
		}
	}
}

func checkEphemeralVolume(p fieldValidator, template *corev1.PersistentVolumeClaimTemplate) {
	if template == nil {
		p.required("")
		return
	}
	checkTemplateMetadata(p.child("metadata"), &template.ObjectMeta)
	checkClaimSpec(p.child("spec"), &template.Spec)
}
