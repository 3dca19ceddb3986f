import pytest

from nasion.drivers import IncompleteScanError, ScanError

POINTS = [[1.5, -2.25, 1200.5], [3.0, 4.5, 1201.0], [-5.5, 6.0, 1202.75]]


@pytest.mark.parametrize(
    "text",
    [
        "1.5 -2.25 1200.5\n3 4.5 1201\n-5.5 6 1202.75",
        "  1.5\t -2.25  1200.5 \r\n\r\n3 4.5 1201 # note\r\n-5.5 6 1.20275E+03\r\n",
        "\ufeffX,Y,Z\r1.5,-2.25,1200.5\r3,4.5,1201\r,,\r-5.5,6,1202.75\r",
        "1.5, -2.25, 1200.5,\n3, 4.5, 1201,\n-5.5, 6, 1202.75,\n",
        "sep=;\nScan of 3 May 2026;;\n\nx;y;z\n1,5;-2,25;1200,5\n3;4,5;1201\n-5,5;6;1202,75\n",
        "1,5 -2,25 1200,5\n3 4,5 1201\n-5,5 6 1202,75\n",
        '"x","y","z"\n"1,5","-2,25","1200,5"\n3,"4,5",1201\n"-5,5",6,"1202,75"\n',
        'note,Z (mm),X (mm),Y (mm)\n"a, b",1200.5,1.5,-2.25\n,1201,3,4.5\nlost,,,\nc,1202.75,-5.5,6\n',
        "//X Y Z R G B\n1.5 -2.25 1200.5 9 9 9\n3 4.5 1201 9 9 9\n-5.5 6 1202.75 9 9 9\n",
        "Scanned,3,5,2026\nx,y,z\n-,-,-\n1.5,-2.25,1200.5\n3,4.5,1201\n-5.5,6,1202.75\n",
        ",0,1,2\n0,1.5,-2.25,1200.5\n1,3,4.5,1201\n2,-5.5,6,1202.75\n",
        ",x,y,z\n0,1.5,-2.25,1200.5\n1,3,4.5,1201\n2,-5.5,6,1202.75\n",
        '"x" "y" "z"\n"1" 1.5 -2.25 1200.5\n"2" 3 4.5 1201\n"3" -5.5 6 1202.75\n',
        "1 1.5 -2.25 1200.5\n2 3 4.5 1201\n3 -5.5 6 1202.75\n",
        '"Normals:0","Normals:1","Normals:2","Points:0","Points:1","Points:2"\n'
        "0,0,1,1.5,-2.25,1200.5\n0,0,1,3,4.5,1201\n0,0,1,-5.5,6,1202.75\n",
        "ID,Points_0,Points_1,Points_2,Points_Magnitude\n0,1.5,-2.25,1200.5,9\n1,3,4.5,1201,9\n2,-5.5,6,1202.75,9\n",
        "P1 1.5 -2.25 1200.5\nP2 3 4.5 1201\nP3 -5.5 6 1202.75\n",
        "2\n1.5 -2.25 1200.5 -80\n3 4.5 1201 -80\n1\n-5.5 6 1202.75 -80\n",
    ],
)
def test_spellings_of_one_list(read, text):
    assert read("a.csv", text).points.tolist() == POINTS


def test_a_header_gives_the_units(read):
    mesh = read("a.csv", "x [in],y [in],z [in]\n1,2,3\n", units=None)
    assert (mesh.units, mesh.points[0].tolist()) == ("in", pytest.approx([25.4, 50.8, 76.2]))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('1.5,2.5,3.5\n1.5,2.5,"1,200.5"\n', "line 2 has '1,200.5'"),
        ("1;2;1,200\n3;4;1,201\n", "decimals or thousands"),
        ("1,5;2,5;1.200,5\n1,5;2,5;1.201,5\n", "line 1 has '1.200,5'"),
        ("1 2 3\n4 5\n7 8 9\n", "line 2 does not have the 3 columns"),
        ("1.5 2 3\n1.5 2 3\n4 5 6 7 8 9\n1.5 2 3\n", "line 3 does not have the 3 columns"),
        ("n/a,2.5,3\n4.5,5,6\n7,8,9\n", "line 1 has 'n/a'"),
        ("1,2,3\n4,5mm,6\n7,8,9\n", "line 2 has '5mm'"),
        ("7 1.5 2.5 3.5\n3 1.5 2.5 3.5\n", "x or a label"),
        pytest.param("0.6 0.0 -0.8 1.5 2.5 1200\n" * 200, "hold normals", id="normals first"),
        ("x,y,z,x\n1,2,3,4\n", "twice"),
        ("x_mm,y_mm,z_m\n1,2,3\n", "different units"),
        ("1,5,-2,25,1200,5\n3,0,4,5,1201,0\n-5,5,6,0,1202,75\n", "decimal"),
        ("Dear operator,\nplease scan again.\n", "no lines with all of x, y and z"),
        ("1 2 3\n".encode("utf-16"), "UTF-16"),
    ],
)
def test_doubt_is_refused_with_its_cause(read, text, cause):
    with pytest.raises(ScanError, match=cause) as refusal:
        read("a.csv", text)
    assert not isinstance(refusal.value, IncompleteScanError)
