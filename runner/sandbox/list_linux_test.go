package sandbox

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func TestListingMissesNoNameAndFollowsNoLink(t *testing.T) {
	f := newFixture(t, Off)
	f.host("mkdir folder; ln -s folder link")
	want := []entry{{"folder", true}, {"link", false}}
	for i := range 200 { // more than one buffer holds
		want = append(want, entry{name: fmt.Sprintf("x%03d\xff%s", i, strings.Repeat("n", 50+i))})
		f.write(want[len(want)-1].name, "")
	}
	got, err := listFolder(f.Project)
	require.NoError(t, err)
	slices.SortFunc(got, func(a, b entry) int { return strings.Compare(a.name, b.name) })
	require.Equal(t, want, got)

	for _, e := range want[:2] {
		record := unix.Dirent{Reclen: uint16(unsafe.Sizeof(unix.Dirent{})), Type: unix.DT_UNKNOWN}
		raw := unsafe.Slice((*byte)(unsafe.Pointer(&record)), record.Reclen)
		copy(raw[unsafe.Offsetof(record.Name):], e.name)
		require.Equal(t, []entry{e}, appendEntries(nil, f.Project, raw))
	}
}
