// Runs the reader on cases from stdin, with their logits in the model's place. test_phone_readers.py is the other side.

import Foundation

func decoded(_ text: Substring) -> Data { Data(base64Encoded: String(text))! }

final class Replay: TextModel {
    private let settings: [String: String]
    private var waiting: ArraySlice<Substring>
    var windows: [String] = []

    init(_ settings: [String: String], _ logits: ArraySlice<Substring>) {
        self.settings = settings
        waiting = logits
    }

    func metadata(_ name: String) -> String? { settings[name] }

    func run(_ window: [Float], width: Int, height: Int) -> [Float] {
        precondition(window.count == 3 * width * height)
        windows.append(window.withUnsafeBytes { Data($0).base64EncodedString() })
        return decoded(waiting.removeFirst()).withUnsafeBytes { Array($0.bindMemory(to: Float.self)) }
    }
}

@main
struct Check {
    static func nextWords() -> [Substring]? { readLine()?.split(separator: " ", omittingEmptySubsequences: false) }

    static func main() {
        let pairs = nextWords()!
        var settings: [String: String] = [:]
        for i in stride(from: 0, to: pairs.count, by: 2) {
            settings[String(pairs[i])] = String(decoding: decoded(pairs[i + 1]), as: UTF8.self)
        }
        while let words = nextWords() {
            let rgb = decoded(words[2]).map(UInt32.init)
            let argb = stride(from: 0, to: rgb.count, by: 3).map { rgb[$0..<$0 + 3].reduce(255) { $0 << 8 | $1 } }
            let model = Replay(settings, words[3...])
            do {
                let reading = try TextReader(model).read(argb: argb, cropWidth: Int(words[0])!, cropHeight: Int(words[1])!)
                print(Data(reading.text.utf8).base64EncodedString(), reading.confidence, model.windows.joined(separator: " "))
            } catch {
                print("refused:", error.localizedDescription)
            }
        }
    }
}
