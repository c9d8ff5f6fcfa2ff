package process

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/internal/run/sandbox"
	"github.com/kubesettle/kubesettle/internal/sim/platform/pki"
)

const (
	serviceAccountPath = "/var/run/secrets/kubernetes.io/serviceaccount"
	// servingCertPath is where controller-runtime looks for its certificate, below the temporary folder.
	servingCertPath = "k8s-webhook-server/serving-certs"
	// certificateAuthority signs the certificates of webhooks and stubs. Binaries trust it.
	certificateAuthority = pki.Authority("kubesettle")
)

// files maps the relative paths of a volume's files to their contents.
type files map[string][]byte

// volumes are the volumes that are mounted for one start of a binary. Those of Secrets and ConfigMaps are
// updated when their objects change.
type volumes struct {
	process   *binaryProcess
	root      string
	mounts    []sandbox.Mount
	projected []*projectedVolume
	token     []byte
}

type projectedVolume struct {
	folder  string
	sources []corev1.VolumeProjection
	// objects are the Secrets and ConfigMaps from which the volume's files were last written. generation is how many times the files have
	// been written.
	objects    []client.Object
	written    files
	generation int
}

func newVolumes(c *binaryProcess, server *rest.Config) (*volumes, error) {
	v := &volumes{process: c, root: filepath.Join(c.sandbox.Folder(), "volumes"), token: []byte(server.BearerToken)}
	serving, err := servingCertFiles("localhost")
	if err != nil {
		return nil, err
	}
	account := files{"token": v.token, "ca.crt": server.CAData, "namespace": []byte(cmp.Or(c.Deployment.Namespace, c.namespace()))}
	failures := []error{
		writeFiles(v.servingCertDir(), serving), writeFiles(v.trustedCADir(), files{"kubesettle.crt": serving["ca.crt"]}),
		writeFiles(filepath.Join(v.root, ".account"), account),
		writeFiles(v.root, files{".resolv.conf": []byte("nameserver 127.0.0.1\n"), ".hosts": []byte("127.0.0.1 localhost " + c.pod.Name + "\n")}),
	}
	for _, volume := range c.pod.template.Volumes {
		folder := filepath.Join(v.root, volume.Name)
		failures = append(failures, os.MkdirAll(folder, ownerOnlyFolder))
		if sources := projectionsOf(volume); sources != nil {
			projected := &projectedVolume{folder: folder, sources: sources}
			v.projected, failures = append(v.projected, projected), append(failures, v.update(projected))
		}
	}
	for _, mount := range c.pod.container.VolumeMounts {
		source := filepath.Join(v.root, mount.Name, mount.SubPath)
		if _, err := os.Stat(source); err != nil {
			failures = append(failures, os.MkdirAll(source, ownerOnlyFolder))
		}
		// A kubelet never updates a subPath mount when its Secret or ConfigMap changes. Resolving the symlinks now has the same effect.
		v.mounts = append(v.mounts, sandbox.Mount{Source: resolveSymlinks(source), Target: path.Join("/", mount.MountPath), Writable: true})
	}
	for _, standard := range []sandbox.Mount{
		{Source: filepath.Join(v.root, ".account"), Target: serviceAccountPath},
		{Source: v.servingCertDir(), Target: "/tmp/" + servingCertPath, Writable: true},
		{Source: filepath.Join(v.root, ".resolv.conf"), Target: "/etc/resolv.conf"},
		{Source: filepath.Join(v.root, ".hosts"), Target: "/etc/hosts"},
	} {
		if at := slices.IndexFunc(v.mounts, func(m sandbox.Mount) bool { return m.Target == standard.Target }); at < 0 {
			v.mounts = append(v.mounts, standard)
		} else if standard.Target == serviceAccountPath {
			// The Pod has its own volume at the service account's path. Replace it, since its ca.crt did not sign
			// this API server's certificate.
			v.mounts[at] = standard
		} else if standard.Source == v.servingCertDir() && !c.features.Namespaces {
			failures = append(failures, os.RemoveAll(standard.Source), os.Symlink(v.mounts[at].Source, standard.Source))
		}
	}
	return v, errors.Join(failures...)
}

func (v *volumes) servingCertDir() string {
	return filepath.Join(sandboxFolders(v.process.sandbox.Folder()).temporary(), servingCertPath)
}

func (v *volumes) trustedCADir() string { return filepath.Join(v.root, ".authorities") }

// rewriteMountPaths replaces each mount path in a container's arguments or environment variables with the volume's folder on the host. It
// does so only on a system without Linux namespaces, where volumes cannot really be mounted.
func (v *volumes) rewriteMountPaths(words []string) []string {
	if v.process.features.Namespaces {
		return words
	}
	words = slices.Clone(words)
	for i, word := range words {
		longest := 0
		for _, mount := range v.mounts {
			match := regexp.MustCompile(`^([^/]*=)?` + regexp.QuoteMeta(mount.Target) + `(/.*)?$`).FindStringSubmatch(word)
			if match != nil && len(mount.Target) > longest {
				words[i], longest = match[1]+mount.Source+match[2], len(mount.Target)
			}
		}
	}
	return words
}

func projectionsOf(volume corev1.Volume) []corev1.VolumeProjection {
	switch {
	case volume.Secret != nil:
		return []corev1.VolumeProjection{{Secret: &corev1.SecretProjection{
			LocalObjectReference: corev1.LocalObjectReference{Name: volume.Secret.SecretName}, Items: volume.Secret.Items, Optional: volume.Secret.Optional,
		}}}
	case volume.ConfigMap != nil:
		return []corev1.VolumeProjection{{ConfigMap: &corev1.ConfigMapProjection{
			LocalObjectReference: volume.ConfigMap.LocalObjectReference, Items: volume.ConfigMap.Items, Optional: volume.ConfigMap.Optional,
		}}}
	case volume.DownwardAPI != nil:
		return []corev1.VolumeProjection{{DownwardAPI: &corev1.DownwardAPIProjection{Items: volume.DownwardAPI.Items}}}
	case volume.Projected != nil:
		return volume.Projected.Sources
	}
	return nil
}

func (v *volumes) refresh() {
	for _, volume := range v.projected {
		if err := v.update(volume); err != nil {
			v.process.host.Remark(fmt.Sprintf("a volume of %s could not be updated: %v", v.process.name, err))
		}
	}
}

func (v *volumes) objectOf(source corev1.VolumeProjection) client.Object {
	get := func(kind schema.GroupKind, name string) client.Object {
		return v.process.host.Reader.Get(kind, v.process.pod.Namespace, name)
	}
	switch {
	case source.Secret != nil:
		return get(secretKind, source.Secret.Name)
	case source.ConfigMap != nil:
		return get(configMapKind, source.ConfigMap.Name)
	}
	return nil
}

// update rewrites a volume's files if its Secrets or ConfigMaps have changed. It does so as a kubelet does, which file watchers
// expect: each file is a link through "..data", and that link is switched atomically to a new folder.
func (v *volumes) update(volume *projectedVolume) error {
	objects := make([]client.Object, len(volume.sources))
	for i, source := range volume.sources {
		objects[i] = v.objectOf(source)
	}
	if volume.written != nil && slices.Equal(objects, volume.objects) {
		return nil
	}
	volume.objects = objects
	content := files{}
	for i, source := range volume.sources {
		maps.Copy(content, v.contentOf(source, objects[i]))
	}
	if volume.written != nil && maps.EqualFunc(content, volume.written, bytes.Equal) {
		return nil
	}
	defer v.process.sandbox.MarkMaybeAwake()
	v.process.group.noteChange()
	in := func(name string) string { return filepath.Join(volume.folder, name) }
	old, current := ".."+strconv.Itoa(volume.generation), ".."+strconv.Itoa(volume.generation+1)
	err := errors.Join(writeFiles(in(current), content), os.Symlink(current, in("..data_tmp")), os.Rename(in("..data_tmp"), in("..data")))
	for _, names := range []files{volume.written, content} {
		for name := range names {
			top, _, _ := strings.Cut(name, "/")
			if _, gone := os.Stat(in("..data/" + top)); gone != nil {
				_ = os.Remove(in(top)) // fails if an earlier file of the same folder has already removed the link
			} else {
				_ = os.Symlink("..data/"+top, in(top)) // fails if the link already exists
			}
		}
	}
	volume.written, volume.generation = content, volume.generation+1
	return errors.Join(err, os.RemoveAll(in(old)))
}

func (v *volumes) contentOf(source corev1.VolumeProjection, object client.Object) files {
	c, content := v.process, files{}
	switch {
	case source.Secret != nil:
		if secret, ok := object.(*corev1.Secret); ok {
			content = secret.Data
		} else if !ptr.Deref(source.Secret.Optional, false) {
			// A Secret that the manifests mount but do not define is usually a certificate that
			// cert-manager or OpenShift would issue.
			c.host.Remark(fmt.Sprintf("%s mounts Secret %s/%s, which the cluster lacks, so it was given a serving certificate in its place", c.name, c.pod.Namespace, source.Secret.Name))
			content, _ = servingCertFiles("localhost") // cannot fail: newVolumes has already made the same call
		}
		return selectItems(content, source.Secret.Items)
	case source.ConfigMap != nil:
		if configMap, ok := object.(*corev1.ConfigMap); ok {
			maps.Copy(content, configMap.BinaryData)
			for key, value := range configMap.Data {
				content[key] = []byte(value)
			}
		} else if !ptr.Deref(source.ConfigMap.Optional, false) {
			c.host.Remark(fmt.Sprintf("%s mounts ConfigMap %s/%s, which the cluster lacks", c.name, c.pod.Namespace, source.ConfigMap.Name))
		}
		return selectItems(content, source.ConfigMap.Items)
	case source.DownwardAPI != nil:
		for _, item := range source.DownwardAPI.Items {
			value, _ := (&containerEnv{pod: c.pod}).valueOf(corev1.EnvVar{ValueFrom: &corev1.EnvVarSource{FieldRef: item.FieldRef, ResourceFieldRef: item.ResourceFieldRef}})
			content[item.Path] = []byte(value)
		}
	case source.ServiceAccountToken != nil:
		content[source.ServiceAccountToken.Path] = v.token
	}
	return content
}

func selectItems(all files, items []corev1.KeyToPath) files {
	if len(items) == 0 {
		return all
	}
	some := files{}
	for _, item := range items {
		if data, found := all[item.Key]; found {
			some[item.Path] = data
		}
	}
	return some
}

func servingCertFiles(host string) (files, error) {
	bundle, bundleErr := certificateAuthority.Bundle()
	certificate, key, err := certificateAuthority.Issue(host)
	return files{"ca.crt": bundle, "tls.crt": certificate, "tls.key": key}, errors.Join(bundleErr, err)
}

// writeFiles writes files into a folder. It refuses a name, such as ../x, that leads outside the folder.
func writeFiles(folder string, content files) error {
	if err := os.MkdirAll(folder, ownerOnlyFolder); err != nil {
		return err
	}
	root, err := os.OpenRoot(folder)
	if err != nil {
		return err
	}
	defer root.Close()
	for name, data := range content {
		err = errors.Join(err, root.MkdirAll(filepath.Dir(name), ownerOnlyFolder), root.WriteFile(name, data, ownerOnlyFile))
	}
	return err
}
