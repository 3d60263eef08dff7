package far

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/tinyrepl/tinyrepl/internal/testenv"
)

// realSSH is found before any machine has put its own on the PATH.
var realSSH, _ = exec.LookPath("ssh")

// BehindSSHD returns a machine behind the real ssh, and a real sshd on loopback that has keys and settings of its own.
// Each round trip takes a delay longer. settings are lines of ssh's configuration, which overrule the others.
func BehindSSHD(t testing.TB, delay time.Duration, settings ...string) *Machine {
	t.Helper()
	sshd, err := exec.LookPath("sshd")
	if err != nil {
		sshd, err = exec.LookPath("/usr/sbin/sshd")
	}
	if err != nil || realSSH == "" {
		testenv.Missing(t, "there is no ssh or no sshd")
	}
	m := newMachine(t)
	for _, key := range []string{"host_key", "key"} {
		must(t, exec.Command("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", m.path(key)).Run())
	}
	free, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	address := free.Addr().String()
	free.Close()
	m.write("sshd_config", "ListenAddress "+address, "HostKey "+m.path("host_key"), "AuthorizedKeysFile "+m.path("key.pub"),
		"AuthenticationMethods publickey", "StrictModes no", "PidFile none", "PermitUserRC no", "DisableForwarding yes",
		fmt.Sprintf("SetEnv HOME=%s PATH=%[1]s:/usr/bin:/bin TINY_CACHE=%s GODEBUG=%q", m.Folder, m.path("cache"), os.Getenv("GODEBUG"))) // so that both ends use the same vectors
	if said, err := exec.Command(sshd, "-t", "-f", m.path("sshd_config")).CombinedOutput(); err != nil {
		testenv.Missing(t, "sshd cannot run: "+string(said)) // as root it needs the folder /run/sshd
	}
	startSSHD(t, exec.Command(sshd, "-D", "-e", "-f", m.path("sshd_config")))
	if delay > 0 {
		address = delayed(t, address, delay/2)
	}

	_, port, _ := net.SplitHostPort(address)
	m.write("known_hosts", "far "+m.lines("host_key.pub")[0])
	m.write("ssh_config", append(settings, "HostName 127.0.0.1", "Port "+port, "HostKeyAlias far", "UserKnownHostsFile "+m.path("known_hosts"),
		"GlobalKnownHostsFile /dev/null", "IdentityFile "+m.path("key"), "IdentitiesOnly yes", "IdentityAgent none", "BatchMode yes")...)
	m.Script("ssh", fmt.Sprintf("exec %q -F %q \"$@\"", realSSH, m.path("ssh_config")))
	return m
}

func (m *Machine) write(name string, lines ...string) {
	must(m.t, os.WriteFile(m.path(name), []byte(strings.Join(lines, "\n")+"\n"), 0o600))
}

// startSSHD returns when the server listens.
func startSSHD(t testing.TB, server *exec.Cmd) {
	log, err := server.StderrPipe()
	must(t, err)
	must(t, server.Start())
	t.Cleanup(func() {
		_ = server.Process.Kill() // its sessions end with their clients
		_ = server.Wait()
	})
	said := ""
	for lines := bufio.NewScanner(log); lines.Scan(); said += lines.Text() + "\n" {
		if strings.Contains(lines.Text(), "Server listening on") {
			go func() { _, _ = io.Copy(io.Discard, log) }()
			return
		}
	}
	t.Fatalf("sshd has not started: %s", said)
}

// delayed returns an address on loopback that leads to another, and holds up all bytes for some time each way.
func delayed(t testing.TB, address string, by time.Duration) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { listener.Close() })
	go func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			if far, err := net.Dial("tcp", address); err == nil {
				go relay(far, near, by)
				go relay(near, far, by)
			} else {
				near.Close()
			}
		}
	}()
	return listener.Addr().String()
}

func relay(to, from net.Conn, delay time.Duration) {
	type packet struct {
		data []byte
		due  time.Time
	}
	packets := make(chan packet, 1024)
	go func() {
		defer close(packets)
		buffer := make([]byte, 64<<10)
		for n, err := from.Read(buffer); err == nil; n, err = from.Read(buffer) {
			packets <- packet{append([]byte(nil), buffer[:n]...), time.Now().Add(delay)}
		}
	}()
	defer to.Close()
	for p := range packets {
		time.Sleep(time.Until(p.due))
		_, _ = to.Write(p.data) // if that end has closed, the other relay closes this one
	}
}
