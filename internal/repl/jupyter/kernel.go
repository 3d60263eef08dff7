// Package jupyter is a Jupyter kernel on a REPL session.
package jupyter

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"log"
	"net"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/go-zeromq/zmq4"

	"github.com/tinyrepl/tinyrepl/internal/repl"
)

// A connection is the file in which Jupyter tells a kernel where to listen.
type connection struct {
	Transport string `json:"transport"`
	IP        string `json:"ip"`
	Key       string `json:"key"`
	Scheme    string `json:"signature_scheme"`
	Shell     int    `json:"shell_port"`
	Control   int    `json:"control_port"`
	IOPub     int    `json:"iopub_port"`
	Stdin     int    `json:"stdin_port"`
	Heartbeat int    `json:"hb_port"`
}

func readConnection(path string) (c connection, err error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return c, err
	}
	switch err := json.Unmarshal(data, &c); {
	case err != nil:
		return c, fmt.Errorf("%s is not a Jupyter connection file: %w", path, err)
	case c.IP == "" || c.Shell == 0:
		return c, fmt.Errorf("%s is not a Jupyter connection file: it names no ip or shell_port", path)
	case c.Key != "" && c.Scheme != "hmac-sha256":
		return c, fmt.Errorf("%s asks for the signature scheme %q, but only hmac-sha256 is supported", path, c.Scheme)
	}
	return c, nil
}

func (c connection) endpoint(port int) string {
	if c.Transport == "ipc" {
		return fmt.Sprintf("ipc://%s-%d", c.IP, port)
	}
	return "tcp://" + net.JoinHostPort(c.IP, strconv.Itoa(port))
}

type kernel struct {
	codec
	session *repl.Session
	log     *log.Logger // goes to Jupyter's own log
	iopub   zmq4.Socket
	output  *output
	quit    context.CancelFunc

	interrupt   atomic.Pointer[context.CancelFunc] // of the latest cell
	abortBefore time.Time                          // cells that came earlier were queued behind one that failed
	cells       []record                           // that have a number, which counts from 1
	unnumbered  int                                // how many others have run
}

// Serve runs a kernel until Jupyter shuts it down. It takes over the process's standard streams.
func Serve(connectionFile string) error {
	c, err := readConnection(connectionFile)
	if err != nil {
		return err
	}
	life, quit := context.WithCancel(context.Background())
	defer quit()
	k := &kernel{codec: codec{[]byte(c.Key), rand.Text()}, session: repl.New(), log: log.New(os.Stderr, "tinyrepl kernel: ", 0), quit: quit}
	defer k.session.Close()

	// The sockets outlive the kernel's last reply.
	router := func() zmq4.Socket { return zmq4.NewRouter(context.Background()) }
	shell, control, heartbeat := router(), router(), router()
	k.iopub = zmq4.NewPub(context.Background())
	for port, socket := range map[int]zmq4.Socket{c.Shell: shell, c.Control: control, c.Heartbeat: heartbeat, c.IOPub: k.iopub, c.Stdin: router()} {
		defer socket.Close()
		if err := socket.Listen(c.endpoint(port)); err != nil {
			return err
		}
	}
	if k.output, err = captureOutput(k.publish); err != nil {
		return err
	}
	go echo(heartbeat)
	go k.watch(life)
	go k.serve(life, control, k.answerControl)
	go k.serve(life, shell, k.answerShell)
	<-life.Done()
	return nil
}

func echo(socket zmq4.Socket) {
	for {
		message, err := socket.Recv()
		if err != nil {
			return
		}
		_ = socket.Send(message) // the client may have left
	}
}

// watch turns Ctrl-C into an interrupt, and ends a kernel whose Jupyter has died.
func (k *kernel) watch(life context.Context) {
	signals, parent := make(chan os.Signal, 1), os.Getppid()
	signal.Notify(signals, os.Interrupt)
	for tick := time.Tick(time.Second); life.Err() == nil; {
		select {
		case <-signals:
			k.stopCell()
		case <-tick:
			if os.Getenv("JPY_PARENT_PID") != "" && os.Getppid() != parent {
				k.quit()
			}
		}
	}
}

func (k *kernel) stopCell() {
	if stop := k.interrupt.Load(); stop != nil {
		(*stop)()
	}
}

// serve answers the requests on a socket in turn. An answer of nil means that none is due, or that the kind is unknown.
func (k *kernel) serve(life context.Context, socket zmq4.Socket, answer func(context.Context, *request) object) {
	for r := range k.receive(socket) {
		k.publish(r, "status", object{"execution_state": "busy"})
		var content object
		if r.flaw == nil {
			content = answer(life, r)
		} else if strings.HasSuffix(r.kind, "_request") { // whose sender waits
			content = failure(fmt.Errorf("the request is malformed: %w", r.flaw))
		}
		if content != nil {
			k.send(socket, k.encode(r.route, r, strings.TrimSuffix(r.kind, "_request")+"_reply", content))
		}
		k.publish(r, "status", object{"execution_state": "idle"})
		if r.kind == "shutdown_request" {
			time.Sleep(50 * time.Millisecond) // the library cannot say when it has sent what it queued
			k.quit()
		}
	}
}

// receive takes requests as they come, so that each has its true time, and drops those that are not genuine.
func (k *kernel) receive(socket zmq4.Socket) <-chan *request {
	requests := make(chan *request, 1<<14)
	go func() {
		defer close(requests)
		for message, err := socket.Recv(); err == nil; message, err = socket.Recv() {
			if r, err := k.decode(message.Frames); err != nil {
				k.log.Print("ignored a message: ", err)
			} else {
				requests <- r
			}
		}
	}()
	return requests
}

func (k *kernel) publish(parent *request, kind string, content object) {
	k.send(k.iopub, k.encode([][]byte{[]byte(kind)}, parent, kind, content))
}

func (k *kernel) send(socket zmq4.Socket, frames [][]byte) {
	if err := socket.Send(zmq4.NewMsgFrom(frames...)); err != nil {
		k.log.Print("cannot send a message: ", err)
	}
}
